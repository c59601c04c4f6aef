"""The greeting of a simulated cart-pole."""

from olcpa.protocol.messages import Channel, Greeting, Role


def cart_pole_greeting(
    name: str,
    period_s: float,
    position_limit_m: float,
    angle_limit_rad: float,
    measures_velocity: bool,
    runs_trials: bool = True,
) -> Greeting:
    readings = (
        Channel("position", "m", Role.POSITION, -position_limit_m, position_limit_m),
        Channel("velocity", "m/s", Role.VELOCITY),
        Channel("angle", "rad", Role.ANGLE, -angle_limit_rad, angle_limit_rad),
        Channel("rate", "rad/s", Role.RATE),
    )
    return Greeting(
        name=name,
        period_us=round(period_s * 1e6),
        readings=readings if measures_velocity else readings[::2],
        actions=(Channel("motor", low=-1.0, high=1.0),),
        simulated=True,
        runs_trials=runs_trials,
    )
