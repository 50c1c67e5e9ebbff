"""Steady tones as a second clock: mains hum, a rotor, the flicker of a lamp. A loss turns their phase for good."""
