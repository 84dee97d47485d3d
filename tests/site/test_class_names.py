"""A site's checklist, and what counts as a slip in it."""

import random

import pytest

from fgdg import FgdgError
from fgdg.images.task import Task
from fgdg.site import class_names
from fgdg.site.class_names import ClassNames, excluded_classes, with_groups

TASK = Task(["fox", "hare", "roe deer", "grey heron", "pine marten"])


def test_a_species_that_the_model_lacks_is_no_slip():
    assert excluded_classes(TASK, ["fox", "hare", "red deer"]).tolist() == [False, False, True, True, True]


def test_every_name_that_may_be_a_slip_is_refused_at_once_unless_it_is_meant():
    listed = ["fox", "hare", "gray heron", "pine martin"]
    with pytest.raises(FgdgError, match=r"entry 3 .* gray heron.*\n.*grey heron.*\['gray heron', 'pine martin'\]"):
        excluded_classes(TASK, listed)
    assert excluded_classes(TASK, listed, ["Gray Heron", "pine martin"]).sum() == 3
    grouped = with_groups(TASK, dict.fromkeys(listed, "wild"), ["gray heron", "pine martin"])
    assert grouped.levels["group"] == ["wild", "wild", *TASK.classes[2:]]


def test_two_slips_are_found_anywhere_in_a_name():
    draws = random.Random(0)
    classes = ["".join(draws.choices("abcdefgh", k=draws.randint(10, 25))) for _ in range(200)]
    names = ClassNames(classes)
    for name in classes:
        typed = name
        for _ in range(2):
            place = draws.randrange(len(typed))
            typed = typed[:place] + draws.choice(["", "x", "x" + typed[place]]) + typed[place + 1 :]
        assert typed == name or names.misspelt(typed) == name


@pytest.mark.slow
def test_a_checklist_is_not_compared_with_every_class(monkeypatch):
    draws = random.Random(0)
    names = ["".join(draws.choices("abcdefghijklmnop", k=8)) + " warbler" for _ in range(600)]
    compared = []
    monkeypatch.setattr(class_names, "_within", lambda *pair: compared.append(pair))
    excluded_classes(Task(names[:300]), names[:2] + names[300:])
    assert len(compared) < 300 * 300 / 50
