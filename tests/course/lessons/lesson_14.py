RERUN = {"model": "tiny", "chat_steps": 3, "text_steps": 2, "reply_tokens": 6}


def took_effect(results):
    return (results["chat_steps"], results["added"]) == (3, 4)


WRONG = {
    "reply_labels": [
        lambda prompt, reply, eos: [-100] * len(prompt) + reply + [-100],
        lambda prompt, reply, eos: [*prompt, *reply, eos],
    ],
    "add_chat_vector": [
        lambda base, chat, continued: continued[: len(base)] + chat - base,
        lambda base, chat, continued: continued,
    ],
}
