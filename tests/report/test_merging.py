from rl.report.merging import said_once, warned_once


def test_warnings_that_differ_in_their_figures_become_one_with_a_range():
    def seed(*shares):
        stages = {"sft": [], "rl": [f"{shares[0]}% were cut, and it rose by {shares[1]}."]}
        return warned_once((), stages | {"more": [f"{shares[2]}% were cut, and it rose by 0.200."]})

    seeds = {"seed-1": seed(9.5, 0.139, 14.4), "seed-2": seed(17.0, 0.101, 12.0)}
    assert seeds["seed-1"] == ("rl, more: 9.5% to 14.4% were cut, and it rose by 0.139 to 0.200.",)
    assert warned_once(["Own."], seeds) == (
        "Own.",
        "rl, more: 9.5% to 17.0% were cut, and it rose by 0.101 to 0.200.",
    )


def test_names_and_settings_are_not_merged():
    paths = {"a": ["See runs/lr-0.001 again."], "b": ["See runs/lr-0.003 again."]}
    assert warned_once((), paths) == ("a: See runs/lr-0.001 again.", "b: See runs/lr-0.003 again.")
    rates = {"a": ["A rate of 0.001, once."], "b": ["A rate of 0.003, once."]}
    assert said_once(rates) == ("a: A rate of 0.001, once.", "b: A rate of 0.003, once.")
