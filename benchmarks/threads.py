"""What a second thread gives the encoders that measure, on CoNSeP's test images, from the table to the array.

The ceiling is what two independent processes get done together, as two virtual CPUs may share one core.
"""

import multiprocessing

import nuclei_features as nf

from .common import best_times, consep_test_pairs, parser, report, table_of_pairs

ROUNDS = 5


def in_two_processes(work):
    """Return a function that has each of two waiting processes do all of the work, and waits for both."""
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(3)

    def serve():
        while True:
            barrier.wait()
            work()
            barrier.wait()

    for _ in range(2):
        context.Process(target=serve, daemon=True).start()
    return lambda: (barrier.wait(), barrier.wait())


def compare(kind, nuclei):
    one, two = (kind(standardize=False, n_jobs=n).fit(nuclei) for n in (1, 2))
    one.transform(nuclei)
    rivals = {"one": lambda: one.transform(nuclei), "two": lambda: two.transform(nuclei)}
    times = best_times(rivals | {"processes": in_two_processes(rivals["one"])}, ROUNDS)
    report(f"{kind.__name__}, nuclei/s on one thread", len(nuclei) / times["one"])
    report("  gain from two threads", times["one"] / times["two"], at_least=1.8)
    report("  gain from two processes", 2 * times["one"] / times["processes"])


if __name__ == "__main__":
    table = table_of_pairs(consep_test_pairs(parser(__doc__).parse_args().data), 0.25)
    for encoder in (nf.ManualEncoder, nf.MorphologyEncoder):
        compare(encoder, table)
