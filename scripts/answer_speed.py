"""Times one answer of `spillway serve` from the client's side, with the model's default sampling.

The experts must all fit in the device's memory. Other flags are passed on to `serve`.
"""

import argparse
import json

from served import decode_rate, serve

PROMPT = list(range(32, 40))
WARM_UP_TOKENS = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int, default=256)
    options, flags = parser.parse_known_args()

    with serve(options.program, options.model, *flags) as server:
        server.wait_for_experts()
        server.complete(PROMPT[::-1], max_tokens=min(WARM_UP_TOKENS, options.tokens), seed=1)
        before = server.call("/status")["drafts"]["accepted"]
        answer = server.complete(PROMPT, max_tokens=options.tokens, seed=2)
        drafts = server.call("/status")["drafts"]["accepted"] - before
    tps = decode_rate([answer]) if answer.last > answer.first else None
    print(json.dumps({"tokens": answer.tokens, "tps": tps, "accepted_drafts": drafts}))


if __name__ == "__main__":
    main()
