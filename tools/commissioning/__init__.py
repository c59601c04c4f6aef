"""Meeting a real rig: calibrating it, and fitting a profile to what it recorded."""
