"""What every method shares."""

from fgdg.methods.base.method import Method
from fgdg.methods.base.multi_step import MultiStepMethod, Part, Update
from fgdg.methods.base.optimisers import Phase
from fgdg.methods.base.terms import Step
