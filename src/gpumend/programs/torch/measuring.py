"""How to measure with PyTorch."""

from gpumend.measure.interfaces import NativeLibrary, ProgramMeasuring

_WITHOUT_CUDNN = "Do without cuDNN or MIOpen: torch.backends.cudnn.enabled = False"

PART = ProgramMeasuring(
    title="PyTorch",
    worker="gpumend.programs.torch.worker",
    is_guarded_on_zluda=True,
    native_library=NativeLibrary("LibTorch", "gpumend.programs.torch.libtorch_worker"),
    plain_attention="Use plain attention: torch.nn.attention.sdpa_kernel(SDPBackend.MATH)",
    workarounds={"convolution": _WITHOUT_CUDNN, "batch-norm": _WITHOUT_CUDNN},
    precision_advice={
        "tf32": 'torch.set_float32_matmul_precision("high")',
        "fp16": "torch.autocast(device.type, torch.float16), with torch.amp.GradScaler()",
        "bf16": "torch.autocast(device.type, torch.bfloat16)",
    },
    loader_workers_advice="DataLoader(num_workers={})",
    pinned_memory_advice={
        False: "DataLoader(pin_memory=False)",
        True: "DataLoader(pin_memory=True), and .to(device, non_blocking=True)",
    },
)
