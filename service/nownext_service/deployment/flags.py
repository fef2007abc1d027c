"""What a server's --model and --weight flags ask for."""

from pydantic import BaseModel

from nownext_core.api.plans import Arm, Plan


class Flags(BaseModel):
    """One server's models and weights. Each mapping is by model name."""

    control: str
    weights: dict[str, float]
    versions: dict[str, str]
    folders: dict[str, str] = {}

    def plan(self) -> Plan:
        arms = {name: Arm(weight=weight, model=name) for name, weight in self.weights.items()}
        return Plan(name="default", arms=arms, control=self.control)
