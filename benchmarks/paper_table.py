"""The paper's table: all 15 of `paper_encoders()`. Finished runs are kept in `results/`, so it can be resumed."""

import pandas as pd

import nuclei_features as nf

from .common import RESULTS, parser

options = parser(__doc__)
options.add_argument("--dataset", choices=("consep", "tnbc", "pannuke"), default="consep")
options.add_argument("--rows", nargs="+", help="names in the table (default: all)")
options.add_argument("--epochs", type=int, help="default: the paper's")
options.add_argument("--max-time", type=float, help="seconds for each network (default: the paper's whole schedule)")
options.add_argument(
    "--pretrained-rows", type=int, help="score the two slow pretrained rows on this many of each split"
)
options.add_argument("--repeats", type=int, default=1, help="the paper has 20")
args = options.parse_args()

train, test = getattr(nf.datasets, f"load_{args.dataset}")(args.data)
schedule = {"max_epochs": 50, "batch_size": 512} if args.dataset == "pannuke" else {}
if args.epochs:
    schedule["max_epochs"] = args.epochs
encoders = nf.paper_encoders(max_time=args.max_time, **schedule)
rows = []
for name in args.rows or encoders:
    tables = train, test
    if name.startswith("Pretrained") and args.pretrained_rows:
        tables = tuple(table.sample(min(args.pretrained_rows, len(table)), random_state=0) for table in tables)
    repeats = 1 if name.startswith(("Manual", "Pretrained")) else args.repeats
    rows.append(nf.evaluate({name: encoders[name]}, *tables, repeats=repeats, checkpoint=RESULTS / "paper"))
    print(
        f"{name}: linear {rows[-1]['linear_accuracy'].iloc[0]:.1%}, kNN {rows[-1]['knn_accuracy'].iloc[0]:.1%}",
        flush=True,
    )
print(pd.concat(rows).dropna(axis=1, how="all").round(3).to_string())
