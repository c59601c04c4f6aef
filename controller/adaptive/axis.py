"""An extended Kalman filter for one moving part and the coefficients of its acceleration.

Its state is a place, a speed, and then the coefficients. The speed is the mean over the last step, which makes

    speed += step * acceleration;  place += step * speed

exact for a linear plant, whatever fraction of a step its delay is. Filtering the readings with the
coefficients avoids the bias of least squares on differences of encoder counts.
"""

from olcpa.common.kernel import Record, kernel
from olcpa.common.records import Field, floats, integers

PLACE, SPEED, BIAS = range(3)
"""The bias is the first coefficient, so that it can be followed while the rest are held."""


def axis_fields(capacity: int) -> list[Field]:
    """`slope` is the acceleration's derivative by each element. Only the first `active` elements move."""
    return [
        *floats("mean", "slope", "spread", shape=(capacity,)),
        *floats("covariance", "prior", shape=(capacity, capacity)),
        *floats("noise_variance", "least_noise_variance", "surprise"),
        *integers("size", "active", "samples"),
    ]


@kernel
def activate(axis: Record, active: int) -> None:
    """Hold the elements from `active` on as they are, and as certain as they are."""
    for i in range(active):
        for j in range(active, axis.active):
            axis.covariance[i, j] = axis.covariance[j, i] = 0.0
    axis.active = active


@kernel
def restart(axis: Record, place: float, speed: float, speed_variance: float) -> None:
    activate(axis, BIAS)
    axis.mean[PLACE], axis.mean[SPEED] = place, speed
    axis.covariance[PLACE, PLACE], axis.covariance[SPEED, SPEED] = axis.noise_variance, speed_variance
    axis.covariance[PLACE, SPEED] = axis.covariance[SPEED, PLACE] = 0.0


@kernel
def loosen(axis: Record, share: float) -> None:
    """Give the coefficients back a share of the uncertainty that they began with."""
    for i in range(BIAS, axis.size):
        for j in range(BIAS, axis.size):
            axis.covariance[i, j] += share * axis.prior[i, j]


@kernel
def _add_to_element(axis: Record, index: int, factor: float, variance: float) -> None:
    """The covariance after adding to an element `factor` times a quantity whose covariances are `spread`."""
    for j in range(axis.active):
        axis.covariance[index, j] += factor * axis.spread[j]
        axis.covariance[j, index] += factor * axis.spread[j]
    axis.covariance[index, index] += factor * factor * variance


@kernel
def predict(axis: Record, acceleration: float, variance: float, step_s: float, elapsed_s: float) -> None:
    """Move on by a step. `variance` is of what `acceleration` leaves out."""
    for i in range(axis.active):
        total = 0.0
        for j in range(axis.active):
            total += axis.covariance[i, j] * axis.slope[j]
        axis.spread[i] = total
        variance += total * axis.slope[i]
    axis.mean[SPEED] += step_s * acceleration
    _add_to_element(axis, SPEED, step_s, variance)
    for j in range(axis.active):
        axis.spread[j] = axis.covariance[SPEED, j]
    axis.mean[PLACE] += elapsed_s * axis.mean[SPEED]
    _add_to_element(axis, PLACE, elapsed_s, axis.covariance[SPEED, SPEED])


@kernel
def correct(axis: Record, error: float, step_s: float, tune) -> None:
    """Take in a reading that is `error` beyond the predicted place."""
    variance = axis.covariance[PLACE, PLACE] + axis.noise_variance
    ratio = error * error / variance
    outlier = tune[0]
    if ratio > outlier:
        # A knock changes the speed and nothing else. If it is the plant that changed, `surprise` builds up.
        for j in range(axis.active):
            axis.spread[j] = 0.0
        knock = variance * (ratio / outlier - 1.0) * tune[1]
        axis.covariance[PLACE, PLACE] += knock
        axis.covariance[PLACE, SPEED] += knock / step_s
        axis.covariance[SPEED, PLACE] += knock / step_s
        axis.covariance[SPEED, SPEED] += knock / (step_s * step_s)
        variance += knock
        ratio = outlier
    for j in range(axis.active):
        axis.spread[j] = axis.covariance[PLACE, j]
    share = 1.0 / variance
    for i in range(axis.active):
        axis.mean[i] += axis.spread[i] * share * error
        for j in range(axis.active):
            axis.covariance[i, j] -= axis.spread[i] * axis.spread[j] * share
    if axis.active > BIAS:
        axis.samples += 1
        axis.surprise = max(axis.surprise + ratio - tune[2], 0.0)
        pace = max(1.0 / (axis.samples + tune[3]), tune[4])
        axis.noise_variance = max(
            axis.noise_variance * (1.0 + pace * (ratio - 1.0)), axis.least_noise_variance
        )
