"""The quick start keeps its promise."""

from tests.support.quickstart import follow


def test_the_quick_start_ends_in_a_policy_that_beats_the_rule(site):
    printed = follow(site)
    assert "the policy is better than the baseline" in printed.evaluation
    assert printed.action == "0\n"
