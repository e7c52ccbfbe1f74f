"""SD-CL beside a loop over samples, and what it costs a training at the paper's depth."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional

import nuclei_features as nf
from nuclei_features.nn import ScaleDependentConv2d

from .common import best_times, parser, report


def looped(x, sizes):
    outputs = []
    for sample, dilation in zip(x, (96 // sizes).clamp(min=1).long().tolist(), strict=True):
        large = functional.interpolate(sample[None], scale_factor=3)
        convolved = functional.conv2d(large, layer.weight, layer.bias, padding=dilation, dilation=dilation)
        outputs.append(functional.max_pool2d(convolved, 3))
    return torch.cat(outputs)


def step(function, x):
    function(x, sizes).backward(grad)


def seconds_a_step(name):
    encoder = nf.paper_encoders(max_epochs=1)[name].set_params(verbose=False, random_state=0)
    return encoder.fit(sample[:768]).history_["seconds"].diff().median()


train, _ = nf.datasets.load_consep(parser(__doc__).parse_args().data)
sample = train.sample(768, random_state=0)
sizes = torch.tensor(nf.ManualEncoder(standardize=False).fit_transform(sample[:128])[:, [1, 0]])
layer, grad = ScaleDependentConv2d(3, 32, 3), torch.randn(128, 32, 32, 32)
for title, needs_grad in (("as the first layer", False), ("with the input's gradient", True)):
    x = torch.rand(128, 3, 32, 32, requires_grad=needs_grad)
    times = best_times({"ours": partial(step, layer, x), "loop": partial(step, looped, x)}, 10)
    print(f"{title}: ours {1000 * times['ours']:.0f} ms, loop {1000 * times['loop']:.0f} ms")
    report("times as fast as the loop", times["loop"] / times["ours"], at_least=4)

plain, scaled = np.min([[seconds_a_step(name) for name in ("BT", "BT + SD-CL")] for _ in range(2)], axis=0)
print(f"views/s at the paper's depth: {256 / plain:.0f} plain, {256 / scaled:.0f} with SD-CL")
report("share of the speed that SD-CL keeps, %", 100 * plain / scaled, at_least=90)
