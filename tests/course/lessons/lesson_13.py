RERUN = {"model": "tiny", "corpus_bytes": 40000, "minutes": 0.05}


def took_effect(results):
    return results["sizes"][-1] == 160 and len(results["bits_per_byte"]) == 3


WRONG = {
    "gpu_hours": [
        lambda parameters, tokens, flops: 2 * parameters * tokens / flops / 3600,
        lambda parameters, tokens, flops: 6 * parameters * tokens / flops,
    ],
    "break_even_tokens": [
        lambda extra, ratio: 3 * extra * ratio,
        lambda extra, ratio: extra / (1 - 1 / ratio),
    ],
}
