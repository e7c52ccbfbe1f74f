"""PretrainedEncoder's default beside the paper's way."""

from common import parser, report, timed

import nuclei_features as nf

_, test = nf.datasets.load_consep(parser(__doc__).parse_args().data)
rates = {}
for mode, table in (("tile", test), ("sample", test[:200])):
    encoder = nf.PretrainedEncoder(mode=mode, verbose=False).fit(test[:20])
    rates[mode] = len(table) / timed(encoder.transform, table)[1]
    report(f"mode={mode!r}, nuclei/s", rates[mode])
report("times as fast as the paper's way", rates["tile"] / rates["sample"], at_least=20)
