"""Mount a file system that never answers, and leave its server running: dead_mount.py KIND FOLDER.

`silent` takes no request, as a server that is gone. `stuck` takes each and answers none, as sshfs
does with a dead connection; even SIGKILL does not end a process that waits for it.
"""

import ctypes
import os
import signal
import stat
import struct
import sys


def mount(folder, kind, options):
    if ctypes.CDLL(None, use_errno=True).mount(b"dead", folder.encode(), kind, 0, options.encode()):
        sys.exit(f"cannot mount {folder}: {os.strerror(ctypes.get_errno())}")


def main(kind, folder):
    os.makedirs(folder, exist_ok=True)
    if not os.path.exists("/dev/fuse"):
        os.mknod("/dev/fuse", stat.S_IFCHR | 0o600, os.makedev(10, 229))
    requests = os.open("/dev/fuse", os.O_RDWR)
    mount(folder, b"fuse", f"fd={requests},rootmode=40000,user_id=0,group_id=0,allow_other")
    if os.fork():
        return
    os.closerange(0, 3)
    if kind == "stuck":
        (number,) = struct.unpack_from("<Q", os.read(requests, 1 << 20), 8)
        greeting = struct.pack("<IIIIHHI", 7, 22, 0, 0, 0, 0, 4096)
        os.write(requests, struct.pack("<IiQ", 16 + len(greeting), 0, number) + greeting)
        while True:
            os.read(requests, 1 << 20)
    signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
