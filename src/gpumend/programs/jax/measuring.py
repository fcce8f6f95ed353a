"""How to measure with JAX."""

from gpumend.measure.interfaces import ProgramMeasuring

PART = ProgramMeasuring(
    title="JAX",
    worker="gpumend.programs.jax.worker",
    default_variables={
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.95",
    },
    cpu_variables={"JAX_PLATFORMS": "cpu"},
    memory_share_variable="XLA_PYTHON_CLIENT_MEM_FRACTION",
    plain_attention="Pass implementation='xla' to dot_product_attention",
    precision_advice={
        "tf32": "it is the default",
        "fp16": "cast the parameters and inputs to float16, and scale the loss",
        "bf16": "cast the parameters and inputs to bfloat16",
    },
)
