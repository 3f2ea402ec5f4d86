"""Act now, or wait for the customers who are in the test to finish their window?

Waiting makes the arms more precise, so it is valued as the further customers who would do the same.
"""

import numpy as np

from jaxregret.analysis.sizing import gain_from
from jaxregret.model.course import Course
from jaxregret.model.outcome import WEEK, Waiting
from jaxregret.model.records import Arms, Campaign, Decision

# Waiting must earn this share of the best action's lead, which it does below about 95% sure,
# and remove this share of the regret.
_OF_LEAD, _OF_REGRET = 0.01, 0.1


def waiting(campaign: Campaign, decision: Decision, course: Course) -> Waiting:
    """For one NumPy campaign whose window is still open."""
    now = float(decision.regret[decision.best])

    def left_after(days: int) -> float:
        more = campaign.arms.customers * (course.precision_after(days) - 1)
        return float(np.clip(now - gain_from(campaign, decision, more.round()), 0, now))

    at_end = left_after(course.days_left)
    after_week = max(left_after(WEEK), at_end) if course.days_left > WEEK else at_end
    second, first = np.sort(decision.expected_profit)[-2:]
    pays = now - at_end > max(_OF_LEAD * (first - second), _OF_REGRET * now)
    return Waiting("wait" if pays else "act", course.days_left, now, after_week, at_end)


def when_finished(campaigns: Campaign, course: Course) -> Campaign:
    """Today's means, as precise as they are expected to be at the window's end."""
    precision = course.precision_after(course.days_left)
    return campaigns._replace(arms=Arms(*(field * precision for field in campaigns.arms)))
