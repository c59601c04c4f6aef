"""Drawing one command. It is done row by row, so a result never depends on how work is shared out."""

import math

from olcpa.common.exact_math import tanh
from olcpa.common.kernel import batch_kernel
from olcpa.controller.policy import INPUT_LIMIT
from olcpa.tools.training.network import Array


@batch_kernel
def act(
    sizes: Array, policy: Array, scratch: Array, observation: Array, noise: Array, command: Array
) -> None:
    """`policy` is `GaussianPolicy.flat()`, and `scratch` two rows as long as the widest layer."""
    below, above = scratch[0], scratch[1]
    centre, gain = policy[: sizes[0]], policy[sizes[0] :]
    for i in range(sizes[0]):
        below[i] = min(max((observation[i] - centre[i]) * gain[i], -INPUT_LIMIT), INPUT_LIMIT)
    start = 2 * sizes[0]
    for layer in range(len(sizes) - 1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        biases = policy[start + inputs * outputs :]
        for j in range(outputs):
            above[j] = biases[j]
        for i in range(inputs):
            row, value = policy[start + i * outputs :], below[i]
            for j in range(outputs):
                above[j] += value * row[j]
        start += (inputs + 1) * outputs
        if layer < len(sizes) - 2:
            for j in range(outputs):
                below[j] = tanh(above[j])
    for j in range(len(command)):
        command[j] = tanh(above[j] + math.exp(policy[start + j]) * noise[j])
