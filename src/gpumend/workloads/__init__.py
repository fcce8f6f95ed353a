"""What all workers share, and the workers that need no framework.

A worker runs on the GPU, in a child process of the examined Python. That Python may be 2.7, with
nothing but its framework. So these modules, and each `worker.py` in a program's or a vendor's
folder, import nothing of gpumend but this package, and have their types in comments.

`ptx` and `cuda_libraries` are here, not with NVIDIA, because ZLUDA runs them on AMD's cards too.
"""
