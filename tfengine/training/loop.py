"""The one loop. New behaviour belongs in a collaborator."""

from tfengine.training.controller import Controller
from tfengine.training.learner import Learner
from tfengine.training.specs import Phase
from tfengine.training.stepper import Stepper


def run_phase(phase: Phase, learner: Learner, stepper: Stepper, controller: Controller) -> str:
    """Trains to the end of a phase, and returns the reason that it ended."""
    controller.begin(phase)
    controller.settle()  # Repeats whatever a crash interrupted.
    while not (reason := controller.reason_to_end()):
        draw = phase.regimen.draw(learner.seed, learner.step)
        controller.report(stepper.update(draw, controller.learning_rate()))
        if controller.checkpoint_due():
            controller.commit()
            controller.settle()
    controller.drain()
    return reason
