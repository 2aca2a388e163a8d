from importlib.util import find_spec

if find_spec("torch") is None:
    collect_ignore_glob = [
        f"test_digital_{name}.py" for name in ("rules", "channel", "data", "study")
    ]
else:
    import torch

    torch.set_num_threads(1)  # the tensors are tiny
