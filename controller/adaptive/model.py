"""The cart-pole's state and dynamics, estimated together from its readings and the commands applied.

    x'' = bias + sum of taps[j] * commands[j] - drag x' - friction sign(x') - recoil sin a cos a
    a'' = toppling sin(a - offset) - lever cos(a) x'' - damping a'

The taps carry the motor's strength, sign and delay. The pole's equation takes the cart's measured motion, so it
holds whatever the motor, belt and friction do.
"""


import numpy as np

from olcpa.common.exact_math import clamp, exp, sin_cos, wrap_angle
from olcpa.common.kernel import Record, kernel
from olcpa.common.records import Field, floats
from olcpa.controller.adaptive import axis
from olcpa.controller.adaptive.axis import BIAS, PLACE, SPEED
from olcpa.controller.rig_model import RigModel

DRAG, FRICTION, RECOIL, TAPS = range(3, 7)
OFFSET, TOPPLING, LEVER, DAMPING = range(BIAS, 6)
GRAVITY_M_PER_S2 = 9.81

TUNE = dict(
    outlier=9.0,
    knock=3.0,
    slack=3.0,
    pace0=5.0,
    pace=0.01,
    cart_q=0.3,
    cart_rel=0.1,
    cart_bw=1.0,
    pole_q=0.05,
    pole_rel=0.05,
    pole_bw=0.03,
    v0=0.05,
    w0=0.1,
    slip=0.02,
    alarm=25.0,
    change=0.1,
    fall=0.02,
    drift=1e-6,
    bias_drift=1e-5,
    settle=150.0,
    excited=0.2,
    signif=3.0,
    fade=0.85,
    probe_acc=3.0,
    caution=0.0,
    q_v=0.1,
    q_w=0.1,
    strong=10.0,
    reprobe=0.5,
    flip=0.5,
    fric=0.0,
    tap_sd=3.0,
    tap_corr=0.4,
    top=30.0,
    top_sd=25.0,
    drag=8.0,
    drag_sd=10.0,
    cart_n=1e-4,
    pole_n=1e-3,
    tap_fall=0.85,
    xcap=1.0,
    off_sd=0.01,
    fric_sd=0.5,
)


def model_fields(taps: int) -> list[Field]:
    """`commands` are those applied, newest first. `travel` is the cart's speed as the pole was told it."""
    return [
        ("cart", axis.axis_fields(TAPS + taps)),
        ("pole", axis.axis_fields(TAPS + taps)),
        *floats("commands", shape=(taps,)),
        *floats("step_s", "travel_m_per_s"),
        *floats("tune", shape=(64,)),
    ]


def set_up_model(model: Record, step_s: float, gravity_prior: bool) -> None:
    """The priors are wide enough for poles of 10 cm to 3 m, and either motor sign."""
    t = TUNE
    model["tune"][: len(t)] = list(t.values())
    cart, pole, taps = model["cart"], model["pole"], len(model["commands"])
    model["step_s"] = step_s
    cart["size"], pole["size"] = TAPS + taps, DAMPING + 1
    cart["mean"][DRAG] = t["drag"]
    for index, spread in ((BIAS, 0.1), (DRAG, t["drag_sd"]), (FRICTION, t["fric_sd"]), (RECOIL, 2.0)):
        cart["prior"][index, index] = spread * spread
    spreads = t["tap_sd"] * np.cumprod([1.0, 1.0] + [t["tap_fall"]] * (taps - 2))
    neighbours = np.eye(taps) + t["tap_corr"] * (np.eye(taps, k=1) + np.eye(taps, k=-1))
    cart["prior"][TAPS:, TAPS:] = neighbours * spreads * spreads[:, None]
    toppling, toppling_variance = t["top"], t["top_sd"] * t["top_sd"]
    prior = pole["prior"]
    pole["mean"][TOPPLING] = toppling
    prior[OFFSET, OFFSET], prior[TOPPLING, TOPPLING], prior[DAMPING, DAMPING] = (
        t["off_sd"] ** 2,
        toppling_variance,
        0.25,
    )
    if gravity_prior:
        pole["mean"][LEVER] = toppling / GRAVITY_M_PER_S2
        prior[TOPPLING, LEVER] = prior[LEVER, TOPPLING] = toppling_variance / GRAVITY_M_PER_S2
        prior[LEVER, LEVER] = prior[TOPPLING, LEVER] / GRAVITY_M_PER_S2 + 0.04
    else:
        prior[LEVER, LEVER] = 16.0
    for part, noise, least in ((cart, t["cart_n"], 3e-5), (pole, t["pole_n"], 4e-4)):
        part["covariance"] = part["prior"]
        part["noise_variance"], part["least_noise_variance"] = noise * noise, least * least


def adopt(model: Record, rig: RigModel) -> None:
    """Take the coefficients of a model from elsewhere, as a prior that samples will override."""
    cart, pole, step_s = model["cart"], model["pole"], float(model["step_s"])
    # Solving for x'' moves the pole's reaction into the cart's own coefficients.
    scale = 1.0 / max(1.0 - rig.coupling * rig.lever, 0.25)
    decay = max(rig.drag * scale * step_s, 1e-6)
    scale *= (1.0 - exp(-decay)) / decay
    cart["mean"][BIAS:] = 0.0
    cart["mean"][DRAG:TAPS] = rig.drag * scale, rig.friction * scale, rig.coupling * rig.toppling * scale
    whole, part = divmod(min(max(rig.delay_s / step_s, 0.0), len(model["commands"]) - 2.0), 1.0)
    early, late = 0.5 * (1.0 - part) * (1.0 - part), 0.5 * part * part
    taps = cart["mean"][TAPS + int(whole) :][:3]
    taps[:] = (rig.gain * scale * np.array([early, 1.0 - early - late, late]))[: len(taps)]
    pole["mean"][OFFSET : DAMPING + 1] = 0.0, rig.toppling, rig.lever, rig.damping
    for each in (cart, pole):
        each["covariance"][BIAS:, BIAS:] = 0.01 * each["prior"][BIAS:, BIAS:]
        each["covariance"][:BIAS, BIAS:] = each["covariance"][BIAS:, :BIAS] = 0.0
    pole["covariance"][OFFSET, OFFSET] = pole["prior"][OFFSET, OFFSET]


@kernel
def restart(model: Record, position_m: float, velocity: float, angle_rad: float, rate: float) -> None:
    tune = model.tune
    axis.restart(model.cart, position_m, velocity, tune[11] * tune[11])
    axis.restart(model.pole, angle_rad, rate, tune[12] * tune[12])
    model.travel_m_per_s = velocity
    for j in range(model.commands.shape[0]):
        model.commands[j] = 0.0


@kernel
def _predict_cart(model: Record, elapsed_s: float) -> None:
    cart, step_s, tune = model.cart, model.step_s, model.tune
    mean, slope = cart.mean, cart.slope
    drive = 0.0
    for j in range(model.commands.shape[0]):
        slope[TAPS + j] = model.commands[j]
        drive += mean[TAPS + j] * model.commands[j]
    sine, cosine = sin_cos(model.pole.mean[PLACE])
    acceleration = mean[BIAS] + drive - mean[DRAG] * mean[SPEED] - mean[RECOIL] * sine * cosine
    direction = clamp((mean[SPEED] + 0.5 * step_s * acceleration) / tune[13], -1.0, 1.0)
    slope[SPEED], slope[BIAS], slope[DRAG] = -mean[DRAG], 1.0, -mean[SPEED]
    slope[FRICTION], slope[RECOIL] = -direction, -sine * cosine
    jitter = tune[7] / (0.02 * 0.02)
    variance = tune[5] * tune[5] + tune[6] * tune[6] * drive * drive + jitter * jitter * cart.noise_variance
    axis.predict(cart, acceleration - mean[FRICTION] * direction, variance, step_s, elapsed_s)


@kernel
def _predict_pole(model: Record, cart_acceleration: float, elapsed_s: float) -> None:
    pole, tune = model.pole, model.tune
    mean, slope = pole.mean, pole.slope
    sine, cosine = sin_cos(mean[PLACE] - mean[OFFSET])
    slope[PLACE], slope[SPEED], slope[OFFSET] = (
        mean[TOPPLING] * cosine,
        -mean[DAMPING],
        -mean[TOPPLING] * cosine,
    )
    slope[TOPPLING], slope[LEVER], slope[DAMPING] = sine, -cosine * cart_acceleration, -mean[SPEED]
    acceleration = mean[TOPPLING] * sine + mean[LEVER] * slope[LEVER] - mean[DAMPING] * mean[SPEED]
    jitter = tune[10] / (0.02 * 0.02)
    variance = (
        tune[8] * tune[8]
        + tune[9] * tune[9] * acceleration * acceleration
        + jitter * jitter * pole.noise_variance
    )
    axis.predict(pole, acceleration, variance, model.step_s, elapsed_s)


@kernel
def advance(
    model: Record, applied: float, elapsed_s: float, measured: bool, position_m: float, angle_rad: float
) -> None:
    """One step under the command `applied`. A step whose sample was lost is not `measured`."""
    cart, pole = model.cart, model.pole
    for j in range(model.commands.shape[0] - 1, 0, -1):
        model.commands[j] = model.commands[j - 1]
    model.commands[0] = applied
    before_m = cart.mean[PLACE]
    _predict_cart(model, elapsed_s)
    if measured:
        axis.correct(cart, position_m - cart.mean[PLACE], model.step_s, model.tune)
    travel = (cart.mean[PLACE] - before_m) / elapsed_s
    _predict_pole(model, (travel - model.travel_m_per_s) / model.step_s, elapsed_s)
    model.travel_m_per_s = travel
    if measured:
        axis.correct(pole, wrap_angle(angle_rad - pole.mean[PLACE]), model.step_s, model.tune)
    pole.mean[PLACE] = wrap_angle(pole.mean[PLACE])
