"""Collective operations between training processes. With one process they are the identity."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ..backend import paddle

T = TypeVar("T")


def is_main_process() -> bool:
    return bool(paddle.distributed.get_rank() == 0)


def broadcast_tensor(tensor: paddle.Tensor) -> None:
    """Overwrite `tensor` with rank 0's."""
    if paddle.distributed.get_world_size() > 1:
        paddle.distributed.broadcast(tensor, 0)


def broadcast_float(value: float) -> float:
    """Return rank 0's `value`."""
    if paddle.distributed.get_world_size() == 1:
        return value
    broadcast_tensor(tensor := paddle.to_tensor([value], "float64"))
    return float(tensor.item())


def gather_objects(value: T) -> list[T]:
    """Return every rank's `value`, in rank order."""
    if paddle.distributed.get_world_size() == 1:
        return [value]
    values: list[T] = []
    paddle.distributed.all_gather_object(values, value)
    return values


def map_shards(function: Callable[[Sequence[int]], list[T]], count: int) -> list[T]:
    """Call `function` with this rank's shard of `range(count)`, and return all ranks' results in order."""
    rank, world_size = paddle.distributed.get_rank(), paddle.distributed.get_world_size()
    shard = range(count * rank // world_size, count * (rank + 1) // world_size)
    return [result for results in gather_objects(function(shard)) for result in results]
