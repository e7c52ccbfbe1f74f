"""All four stepwise selections on the manual features of CoNSeP's training split."""

import nuclei_features as nf

from .common import parser, report, timed

train, _ = nf.datasets.load_consep(parser(__doc__).parse_args().data)
features = nf.ManualEncoder().set_output(transform="pandas").fit_transform(train)
selector, seconds = timed(nf.StepwiseSelector().fit, features, train["type"])
for name, support in selector.supports_.items():
    print(f"{name}: {support.sum()} features, validation log loss {selector.losses_[name]:.3f}")
report("seconds", seconds, at_most=120)
