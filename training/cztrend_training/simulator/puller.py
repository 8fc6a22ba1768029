"""The physics of a puller in the body phase, lumped into a few states. Units are mm, min, kg, K and kW.

The gradient follows from the heat balance at the growth front. Nothing here knows of trends.
"""

import math
from dataclasses import dataclass

MELTING_POINT = 1685.0
SOLID_DENSITY, MELT_DENSITY = 2.33e-6, 2.56e-6  # kg/mm³
SOLID_CONDUCTIVITY, MELT_CONDUCTIVITY = 22.8, 62.0  # W/(m K)
# Density times latent heat (1.8 MJ/kg), such that times mm/min it gives conductivity times K/mm.
LATENT = 2330 * 1.8e6 / 60 / 1e6
GROWTH_ANGLE = math.radians(11)
CAPILLARY_LENGTH = math.sqrt(2 * 0.8 / (2560 * 9.81)) * 1000  # from a surface tension of 0.8 N/m

NOMINAL_POWER, NOMINAL_HEATER = 62.0, 1838.0
_BOUNDARY_LAYER = 10.0  # of melt below the growth front
_NOMINAL_MELT_GRADIENT = 0.87  # K/mm
# Heater, crucible and melt are heat capacities in series: each one's time constant, and its gain.
_HEATER_MIN, _CRUCIBLE_MIN, _FULL_MELT_MIN = 5.0, 10.0, 45.0
_HEATER_K_PER_KW, _CRUCIBLE_GAIN, _MELT_GAIN = 5.0, 0.7, 0.35
_SECONDARY_SHARE = 0.6
# The crystal is cooled less by these shares for each mm of gap below the heat shield, and K of heater.
_COOLING_PER_GAP, _COOLING_PER_HEATER = 0.012, 0.0016
_COOLING_PER_MENISCUS = 0.02
_SHIELD_MIN = 6.0


def meniscus_height(radius: float, angle: float) -> float:
    return CAPILLARY_LENGTH * math.sqrt((1 - math.sin(angle)) / (1 + CAPILLARY_LENGTH / (math.sqrt(2) * radius)))


@dataclass
class Drive:
    """What is done to the furnace, and what happens to it unmeasured."""

    pull: float
    lift: float
    power: float = NOMINAL_POWER
    secondary: float = 0.0  # beyond its nominal power
    convection: float = 0.0  # K that the melt's flow adds below the crystal
    cooling: float = 0.0  # the share by which the crystal is cooled more


class Puller:
    """It starts in the steady state at `speed`. Temperatures are deviations from that state."""

    def __init__(self, *, diameter: float = 300.0, speed: float = 0.5, charge: float = 400.0) -> None:
        self.radius = self._radius = diameter / 2
        self.crucible_radius = 2.6 * self.radius
        self.melt_mass = self._charge = charge
        self.weight = 0.0
        self.heater = self.crucible = self.melt = self.gap = self._felt_gap = 0.0
        self.height = self._height = meniscus_height(self.radius, GROWTH_ANGLE)
        self.growth = speed
        self.gradient = (LATENT * speed + MELT_CONDUCTIVITY * _NOMINAL_MELT_GRADIENT) / SOLID_CONDUCTIVITY
        self._gradient = self.gradient

    @property
    def superheat(self) -> float:
        return _NOMINAL_MELT_GRADIENT * _BOUNDARY_LAYER + self.melt

    def sinking(self, growth: float) -> float:
        """How fast the melt's surface falls in the crucible."""
        return growth * SOLID_DENSITY / MELT_DENSITY * (self.radius / self.crucible_radius) ** 2

    def advance(self, drive: Drive, minutes: float) -> None:
        power = drive.power - NOMINAL_POWER + _SECONDARY_SHARE * drive.secondary
        melt_min = _FULL_MELT_MIN * (0.5 + 0.5 * self.melt_mass / self._charge)
        self.heater += minutes * (_HEATER_K_PER_KW * power - self.heater) / _HEATER_MIN
        self.crucible += minutes * (_CRUCIBLE_GAIN * self.heater - self.crucible) / _CRUCIBLE_MIN
        self.melt += minutes * (_MELT_GAIN * self.crucible + drive.convection - self.melt) / melt_min
        self._felt_gap += minutes * (self.gap - self._felt_gap) / _SHIELD_MIN

        raised = self.height - self._height
        exposure = _COOLING_PER_MENISCUS * raised - _COOLING_PER_GAP * self._felt_gap
        exposure += drive.cooling - _COOLING_PER_HEATER * self.heater
        self.gradient = self._gradient * math.sqrt(self._radius / self.radius) * (1 + exposure)
        melt_gradient = self.superheat / (_BOUNDARY_LAYER + raised)
        # The Stefan condition: the crystal grows as fast as it can carry the latent heat away.
        self.growth = (SOLID_CONDUCTIVITY * self.gradient - MELT_CONDUCTIVITY * melt_gradient) / LATENT

        # A meniscus higher than the steady one leans inward, and the crystal narrows.
        angle = math.asin(max(1 - (self.height / meniscus_height(self.radius, 0.0)) ** 2, -1.0))
        frozen = SOLID_DENSITY * math.pi * self.radius**2 * self.growth * minutes
        rising = drive.lift - self.sinking(self.growth)
        self.weight += frozen
        self.melt_mass -= frozen
        self.gap -= minutes * rising
        self.height += minutes * (drive.pull - rising - self.growth)
        self.radius += minutes * self.growth * math.tan(angle - GROWTH_ANGLE)
