"""Our requests through vLLM's own request classes and detokenizer, which need no GPU.

`scripts/with_vllm` puts the oldest vLLM that we accept on the path, and `scripts/test_beside_vllm`
the newest.
"""

from contextlib import closing
from types import SimpleNamespace
from unittest import mock

import pytest
from trl.generation.vllm_client import VLLMClient

from rl.core.types import Decoding, SampleRequest
from rl.sampling.backends.openai import MAX_STOPS, ServerSampler
from rl.sampling.backends.text import Codec
from rl.sampling.backends.vllm import MAX_TEMPERATURE, sampling_options, stop_options
from rl.sampling.settings.backends import Server
from rl.training.grpo.vllm import SERVER_PROMPTS
from tests.tiny import byte_tokenizer

vllm = pytest.importorskip("vllm")

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest  # noqa: E402
from vllm.entrypoints.openai.completion.protocol import CompletionRequest  # noqa: E402
from vllm.v1.engine.detokenizer import IncrementalDetokenizer  # noqa: E402

DECODING = Decoding(8, 0.6, 0.95, stop=("<|im_end|>", "\nQ:"))


@pytest.fixture
def codec():
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|im_end|>", "[THINK]"]})
    return Codec(tokenizer, [0])


def written(codec, params, text):
    """What vLLM makes of a model that would write `text`, and the tokens that it lets it draw."""
    request = SimpleNamespace(
        request_id="a", sampling_params=params, prompt_token_ids=[5, 6], prompt_embeds=None
    )
    detokenizer = IncrementalDetokenizer.from_new_request(codec.tokenizer, request)
    for token in codec.forced(text).tokens:
        if detokenizer.update([token], False):
            break
    return detokenizer.output_text, tuple(detokenizer.output_token_ids)


@pytest.mark.parametrize("text", ["[THINK]é 42<|im_end|>more", "[THINK]é 42\nQ: more"])
def test_the_engine_stops_where_we_do(codec, text):
    request = SampleRequest((codec.prompt("a"),), DECODING, 2**64 - 1)
    _, tokens = written(codec, vllm.SamplingParams(**sampling_options(codec, request)), text)
    assert "more" not in codec.decode(tokens)
    assert codec.completion(tokens, (), DECODING).span.text == "[THINK]é 42"


@pytest.mark.parametrize(
    ("kind", "prompt"),
    [(CompletionRequest, "a"), (ChatCompletionRequest, ({"role": "user", "content": "a"},))],
)
def test_a_server_stops_at_a_special_token_and_keeps_the_others(codec, kind, prompt):
    with closing(ServerSampler("m", Server(url="http://127.0.0.1:9/v1"))) as sampler:  # never asked
        body = sampler._body(SampleRequest((sampler.prompt(prompt),), DECODING, 1))
    assert body.keys() <= kind.model_fields.keys()
    params = kind(**body).to_sampling_params(8, {"top_k": 20})
    assert params.top_k <= 0
    assert written(codec, params, "[THINK]42<|im_end|>more")[0] == "[THINK]42"


def test_our_limits_are_the_servers_own(codec):
    def ask(prompts=SERVER_PROMPTS, stops=MAX_STOPS, temperature=MAX_TEMPERATURE):
        """With the body that TRL's real client makes."""
        client = mock.Mock(model="m", _post=mock.Mock(side_effect=ConnectionError))
        options = stop_options(codec, list("abcdef"[:stops]))
        with pytest.raises(ConnectionError):
            VLLMClient.generate(
                client, [[1, 2]] * prompts, n=16, temperature=temperature, generation_kwargs=options
            )
        return CompletionRequest(**client._post.call_args.kwargs["json"]).to_sampling_params(8)

    assert ask().n == 16
    for more, word in [
        ({"prompts": SERVER_PROMPTS + 1}, "prompt"),
        ({"stops": MAX_STOPS + 1}, "stop"),
        ({"temperature": MAX_TEMPERATURE + 0.1}, "temperature"),
    ]:
        with pytest.raises(Exception, match=word):
            ask(**more)
