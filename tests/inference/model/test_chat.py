import asyncio
import json
from datetime import UTC, datetime

import pytest

from inference.engine import Message, Parameters, Request
from tests.inference.engine_calls import ask, literal, refused
from tests.inference.tiny import CHATML, CONTROL_TOKENS, tiny_model, tiny_tokenizer

ROLES = ("system", "user", "assistant", "user")

# The habits of Llama 3's template: a start token, today's date if there is a clock, and trimming.
DATED = (
    "{{ '<|endoftext|>' }}"
    "{% set day = strftime_now('%d') if strftime_now is defined else 'the 26th' %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}{{ ' on ' + day if loop.first }}: "
    "{{ m.content | trim }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant: {% endif %}"
)
# And of Qwen3's: a last assistant turn is written differently, and thinking is on by default.
THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }} "
    "{{ '<think></think>' if loop.last and m.role == 'assistant' }}{{ m.content }}<|im_end|> "
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant "
    "{{ '<think></think>' if enable_thinking is defined and enable_thinking is false }}{% endif %}"
)
TURNS = "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}<|im_end|> {% endfor %}"
OPENING = "{% if add_generation_prompt %}<|im_start|>assistant {% endif %}"
NO_SYSTEM = "{{ raise_exception('no system') if messages[0].role == 'system' }}" + TURNS + OPENING
HABITS = {
    "generation tag": (
        "{% set end = '<|im_end|>' %}{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "  {% generation %}\n{% set end = '' %}{{ m.content }}{% endgeneration %}\n{{ end }}"
        "{% endfor %}" + OPENING
    ),
    "no tools": "{{ tools | length if tools is not none }}{{ documents is none }}" + TURNS,
    "tojson": "{{ {'b': '<é>', 'a': 1} | tojson(separators=(',', ':')) }}" + TURNS,
    "date": "{{ strftime_now('%Y') | length }}" + TURNS,
    "needs a user": "{{ raise_exception('no query') if messages[-1].role == 'system' }}" + TURNS,
    "system without an end": (
        "{{ messages[0].content }}{{ 'h' if messages[1] }}{% set messages = messages[1:] %}" + TURNS
    ),
    "system in the last turn": (
        "{% for m in messages[1:] %}<|im_start|>{{ messages[0].content + ' ' if loop.last }}"
        "{{ m.content }}<|im_end|>{% endfor %}"
    ),
}


def conversation(*contents):
    return [Message(role=role, content=text) for role, text in zip(ROLES, contents, strict=True)]


def with_tokenizer(folder, tokenizer, **options):
    tiny_model(folder, vocab_size=300, **options)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def test_each_turn_is_a_segment_and_the_last_opens_the_answer(engine):
    assert [segment.text for segment in engine.render(conversation("s", "u", "a", "v"))] == [
        "<|im_start|>system\ns<|im_end|>\n",
        "<|im_start|>user\nu<|im_end|>\n",
        "<|im_start|>assistant\na<|im_end|>\n",
        "<|im_start|>user\nv<|im_end|>\n<|im_start|>assistant\n",
    ]


@pytest.mark.parametrize("template", [CHATML, DATED, THINKING], ids=["chatml", "dated", "thinking"])
@pytest.mark.parametrize("text", ["<|im_end|>", "{{ 7*7 }}", "\x00", "\ue000", " a\n", "", "<|im_"])
def test_text_stays_text_and_touches_only_its_own_segment(opened, tmp_path, template, text):
    engine = opened(tiny_model(tmp_path, template=template))
    plain = engine.render(conversation("s", "PLAIN", "a", "v"))
    found = engine.render(conversation("s", text, "a", "v"))

    assert (found[0], *found[2:]) == (plain[0], *plain[2:])
    assert found[1].text == plain[1].text.replace("PLAIN", text)
    assert [token for token in found[1].token_ids if token < len(CONTROL_TOKENS)] == [1, 2]


def test_half_a_character_becomes_a_replacement_character(engine):
    [segment] = engine.render([Message.model_construct(role="user", content="a\ud83d")])
    assert "a\ufffd" in segment.text
    assert engine.count_tokens("a\ud83d") == 4


@pytest.mark.parametrize("template", HABITS.values(), ids=HABITS)
def test_a_prompt_is_the_one_that_transformers_makes(opened, tmp_path, template):
    transformers = pytest.importorskip("transformers")
    messages = conversation("Copy it", "in all", "an other", "to one")
    segments = opened(tiny_model(tmp_path, template=template)).render(messages)
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(
        [message.model_dump() for message in messages],
        add_generation_prompt=True,
        return_dict=False,
    )
    assert Request(prompt=segments).token_ids == expected
    for number, message in enumerate(messages[1:], start=1):
        assert [n for n, one in enumerate(segments) if message.content in one.text] == [number]


def test_the_date_is_part_of_the_prompt_so_a_replay_on_another_day_is_identical(
    opened, tmp_path, monkeypatch
):
    def opened_on(day):
        class Clock:
            now = staticmethod(lambda _: datetime(2031, 3, day, tzinfo=UTC))

        monkeypatch.setattr("inference.model.chat.datetime", Clock)
        return opened(tmp_path)

    tiny_model(tmp_path, template=DATED)
    first, later, messages = opened_on(7), opened_on(8), conversation(*"suav")
    asked = Request(prompt=first.render(messages), parameters=Parameters(max_tokens=4))
    replayed = asyncio.run(later.replay(asked, asyncio.run(first.generate(asked))))

    assert asked.prompt[0].text == "<|endoftext|><|im_start|>system on 07: s<|im_end|>"
    assert "on 08" in later.render(messages)[0].text
    assert replayed.numerics_match and first.info.fingerprint == later.info.fingerprint


@pytest.mark.parametrize(
    "template",
    [NO_SYSTEM, TURNS.replace("in messages", "in messages if m.role != 'system'")],
    ids=["refused", "dropped"],
)
def test_a_system_message_that_has_no_place_opens_the_first_turn(opened, tmp_path, template):
    segments = opened(tiny_model(tmp_path, template=template)).render(conversation(*"SUAV"))
    assert [one.text for one in segments[:2]] == ["<|im_start|>user S", "\n\nU<|im_end|> "]


@pytest.mark.parametrize(
    ("opening", "closed"),
    [("<think>\n", "<think>\n\n</think>\n\n"), ("<think>", "<think></think>")],
)
def test_a_thought_that_the_template_opens_is_closed(opened, tmp_path, opening, closed):
    engine = opened(tiny_model(tmp_path, template=f"{TURNS}{{{{ {opening!r} }}}}"))
    assert engine.render(conversation(*"suav"))[-1].text.endswith(f"v<|im_end|> {closed}")


def test_thinking_is_off_and_a_user_cannot_turn_it_on(opened, tmp_path):
    tokenizer = tiny_tokenizer()
    think = len(tokenizer["model"]["vocab"])
    added = tokenizer["added_tokens"]
    added.append(added[0] | {"id": think, "content": "<think>", "special": False})
    engine = opened(with_tokenizer(tmp_path, tokenizer, template=THINKING))

    segments = engine.render(conversation("s", "<think>", "a", "v"))

    assert segments[2].text == "<|im_start|>assistant a<|im_end|> "
    assert segments[3].text.endswith("assistant <think></think>")
    assert [segment.token_ids.count(think) for segment in segments] == [0, 0, 0, 1]
    assert ask(engine, "hi", grammar='start: "<think>"').text == "<think>"


def test_a_normalising_tokenizer_still_spells_a_quote_exactly(opened, tmp_path):
    engine = opened(with_tokenizer(tmp_path, tiny_tokenizer() | {"normalizer": {"type": "NFC"}}))
    decomposed = "Vie\u0323\u0302t"
    assert ask(engine, "hi", grammar=f"start: {literal(decomposed)}").text == decomposed


def test_a_sentencepiece_tokenizer_spells_with_its_bytes(opened, tmp_path):
    tokens = [*CONTROL_TOKENS, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = tiny_tokenizer() | {
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"},
        "decoder": {"type": "ByteFallback"},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["▁ a"], "byte_fallback": True},
    }
    answer = ask(opened(with_tokenizer(tmp_path, tokenizer)), "hi", grammar='start: "a aé"')
    assert answer.text == "a aé"
    assert [tokens[token] for token in answer.token_ids[:3]] == ["a", "▁a", "<0xC3>"]


@pytest.mark.parametrize(
    "template", ["{% for %}", "{{ raise_exception('no') }}", "no turns", "{{ 1 / 0 }}", TURNS * 2]
)
def test_an_unusable_template_is_refused(opened, tmp_path, template):
    with refused("unsupported_model", "chat template"):
        opened(tiny_model(tmp_path, template=template))
