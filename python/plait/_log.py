"""The line that the option `log` asks for when one of Dynamo's guards fails."""

import re
import sys

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.utils import get_metrics_context

from plait import _native
from plait._options import Settings


def _is_on(settings: Settings) -> bool:
    try:
        return _native.option(settings, "log") == "1"
    except _native.Error:  # The call reports a bad option, where Dynamo will not bury it.
        return False


def log_failed_guard(settings: Settings) -> None:
    """Call this while Dynamo compiles a frame. Its reason may lack the value, which is added."""
    reason = get_metrics_context()._metrics.get("recompile_reason")
    if not (reason and _is_on(settings)):
        return
    frame = InstructionTranslator.current_tx()
    guard = re.sub(r"^\S+: |\s+# .*", "", str(reason).splitlines()[0])
    names = [name for name in dict.fromkeys(re.findall(r"\w+", guard)) if name in frame.f_locals]
    values = "".join(f"; {name} is {_describe(frame.f_locals[name])}" for name in names)
    line = f"guard failed in {frame.f_code.co_name}: {guard}{values}; building another plan"
    print("plait:", *line.split(), file=sys.stderr)


def _describe(value: object) -> str:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
        return f"{value.dtype} {list(value.shape)} with strides {list(value.stride())}"
    if value is None or isinstance(value, (int, float, str)):
        return repr(value)
    return f"a {type(value).__name__}"
