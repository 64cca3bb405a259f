"""Lets Dynamo call a graph directly, where AOTAutograd's wrappers would have nothing to do."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

_ORDINARY = (torch.Tensor, torch.nn.Parameter, torch.SymInt, int)


class DirectCall:
    """For one Dynamo graph."""

    def __init__(self, module: GraphModule, example_inputs: Sequence[Any]) -> None:
        self._input_count = len(example_inputs)
        has_gradients = any(getattr(x, "requires_grad", False) for x in example_inputs)
        self._is_possible = (
            all(type(x) in _ORDINARY for x in example_inputs)
            and not (has_gradients and torch.is_grad_enabled())
            and not torch._C._is_any_autocast_enabled()
            and not [*module.parameters(), *module.buffers()]
        )
        self._forward: Callable[..., Any] | None = None
        self._has_symbolic_results = False

    def offer(self, graph: GraphModule, forward: Callable[..., Any]) -> None:
        """`forward` runs an inference graph that AOTAutograd is now compiling."""
        metadata: Any = torch._guards.TracingContext.get().fw_metadata
        has_epilogue = (
            any(info.mutates_data or info.mutates_metadata for info in metadata.input_info)
            or metadata.num_outputs_aliased
            or metadata.num_intermediate_bases
            or metadata.tokens
            or metadata.grad_enabled_mutation is not None
        )
        is_unchanged = (
            len(graph.graph.find_nodes(op="placeholder")) == self._input_count
            and len(metadata.input_info) == self._input_count
            and len(graph.graph.output_node().args[0]) == metadata.num_outputs  # type: ignore[arg-type]
        )
        if self._is_possible and is_unchanged and not has_epilogue:
            self._forward, self._has_symbolic_results = forward, metadata.dynamic_outputs

    def choose(self, wrapped: Callable[..., Any]) -> Callable[..., Any]:
        """Takes what AOTAutograd has made, and returns what Dynamo should call."""
        forward = self._forward
        if not forward or not self._has_symbolic_results:
            return forward or wrapped

        # The wrappers label symbolic sizes in the results, for the capture after a graph break.
        def call(*arguments: Any) -> Any:
            nonlocal wrapped
            function, wrapped = wrapped, forward
            return function(*arguments)

        return call
