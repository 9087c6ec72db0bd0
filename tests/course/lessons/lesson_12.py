RERUN = {"model": "tiny", "new_tokens": 60, "steps": 3, "corpus_bytes": 30000}


def took_effect(results):
    return (results["added"], results["steps"]) == (60, 3)


WRONG = {
    "trained_embeddings": [
        lambda old, added, hidden, tied, whole: (old * whole + added) * hidden,
        lambda old, added, hidden, tied, whole: (old if whole else added) * hidden * (2 - tied),
    ],
    "untouched_ids": [
        lambda before, after, new_ids: [i for i in new_ids if (before[i] == after[i]).any()],
        lambda before, after, new_ids: (before == after).all(1).nonzero()[:, 0].tolist(),
    ],
}
