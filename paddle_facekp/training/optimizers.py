"""The optimisers that a config can name, and the loss scaler for float16."""

from typing import Any

from ..backend import paddle

_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # five iterations of this quintic bring singular values close to 1
_ADAM_UPDATE_RMS = 0.2


class Muon(paddle.optimizer.AdamW):
    """AdamW, except that convolution weights follow their orthogonalised momentum (Jordan et al., 2024).

    All singular directions are then updated at the same rate, so a small network needs fewer steps.
    """

    def _append_optimize_op(self, block: Any, param_and_grad: Any) -> Any:
        weights, gradient = param_and_grad
        if weights.ndim != 4 or min(weights.shape[:2]) < 16:
            return super()._append_optimize_op(block, param_and_grad)
        momentum, learning_rate = self._get_accumulator(self._moment1_acc_str, weights), self.get_lr()
        momentum.scale_(_MOMENTUM).add_(gradient)
        update = _orthogonalize_matrix((gradient + _MOMENTUM * momentum).flatten(1))
        update = update.reshape(weights.shape) * (learning_rate * _ADAM_UPDATE_RMS * max(update.shape) ** 0.5)
        weights.detach().scale_(1 - learning_rate * self._weight_decay).subtract_(update)
        return None


def _orthogonalize_matrix(matrix: paddle.Tensor) -> paddle.Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.t()).t()
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.square().sum().sqrt() + 1e-12)
    for _ in range(5):
        gram = paddle.matmul(matrix, matrix, transpose_y=True)
        matrix = paddle.addmm(matrix, paddle.addmm(gram, gram, gram, b, c), matrix, a)
    return matrix


def build_optimizer(
    network: paddle.nn.Layer, name: str, scheduler: paddle.optimizer.lr.LRScheduler, weight_decay: float
) -> paddle.optimizer.Optimizer:
    """Build "adam" with L2 decay on all parameters, or "adamw" or "muon" with decoupled decay on matrices."""
    common = {"learning_rate": scheduler, "parameters": network.parameters()}
    if name == "adam":
        return paddle.optimizer.Adam(**common, weight_decay=weight_decay or None)
    matrices = {parameter.name for parameter in network.parameters() if parameter.ndim > 1}
    optimizer_class = Muon if name == "muon" else paddle.optimizer.AdamW
    return optimizer_class(
        **common, beta2=0.99, weight_decay=weight_decay, apply_decay_param_fun=matrices.__contains__
    )


class LossScaler(paddle.amp.GradScaler):
    """Paddle 3.3's GradScaler prints `float(scale)` at each overflow, a TypeError since NumPy 2.4."""

    _decr_count: int
    _scale: paddle.Tensor

    def _update(self) -> None:
        if not self._enable or not self._found_inf:
            super()._update()
            return
        self._incr_count, self._decr_count = 0, (self._decr_count + 1) % self._decr_every_n_nan_or_inf
        if self._decr_count == 0:
            self._scale = self._scale * self._decr_ratio
