"""A fixed sample of each entry of PyTorch's module_db. `./dev coverage` runs all of it."""

import module_database
import pytest
import torch


@pytest.mark.parametrize("name", module_database.ENTRIES)
def test_an_entry_is_native_and_right(name):
    modes_differ = module_database.ENTRIES[name].train_and_eval_differ
    passes = module_database.PASSES if modes_differ else ["train"]
    outcome = module_database.run_entry(name, limit=2, passes=passes)
    assert outcome.runs and not outcome.faults and not outcome.roundings


@pytest.mark.parametrize("spoiled", ["result", "gradient", "buffer"])
def test_the_runner_notices_a_wrong_value(spoiled):
    entry = module_database.ENTRIES["BatchNorm2d"]
    with torch.enable_grad():
        case = module_database.cases_of(entry, "train", None)[0]
        ours = case.copy()
        result, gradients, buffers = ours.run_eagerly()
        module_database.compare(entry, case, ours, result, gradients)
        {"result": result, "gradient": gradients[1], "buffer": buffers[0]}[spoiled].data.add_(0.01)
        with pytest.raises(AssertionError):
            module_database.compare(entry, case, ours, result, gradients)
