"""ResNet-50 run over tiles, beside the paper's way."""

import nuclei_features as nf

from .common import parser, report, timed

_, test = nf.datasets.load_consep(parser(__doc__).parse_args().data)
rates = {}
for mode, table in (("tile", test), ("sample", test[:200])):
    encoder = nf.PretrainedEncoder("resnet50", mode=mode, verbose=False).fit(test[:20])
    rates[mode] = len(table) / timed(encoder.transform, table)[1]
    report(f"mode={mode!r}, nuclei/s", rates[mode])
report("times as fast as the paper's way", rates["tile"] / rates["sample"], at_least=20)
