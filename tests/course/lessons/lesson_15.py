RERUN = {"model": "tiny", "new_tokens": 60, "corpus_bytes": 30000}


def took_effect(results):
    return results["added"] == 60 and results["compression"] > 1


WRONG = {
    "overall_speed_up": [
        lambda share, ratio, cost: (share * ratio + 1 - share) / cost,
        lambda share, ratio, cost: 1 / (share * cost / ratio + 1 - share),
    ],
    "quantized_bytes": [
        lambda rows, hidden, bits: rows * hidden * bits // 8,
        lambda rows, hidden, bits: rows * (hidden * bits // 8 + 2),
    ],
}
