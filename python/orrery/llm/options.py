# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of a transformer and of its layout."""

import argparse
from dataclasses import replace
from typing import Any

from orrery import params
from orrery.config import Parser
from orrery.errors import InputError
from orrery.llm.job import USUAL_MODEL, model_named
from orrery.llm.layout import TRAINER
from orrery.llm.models import MODELS, Transformer, gpt
from orrery.llm.timing import LIBRARY
from orrery.options import Options

_OF_GPT = {
    "layers": "this many layers",
    "hidden": "this hidden size",
    "heads": "this many attention heads",
}


def add_options(parser: Parser) -> None:
    model = parser.section("the model")
    model.add_argument(
        "--model",
        metavar="NAME|config.json",
        help="The model is that of a config.json from Hugging Face, or one of "
        f"{', '.join(MODELS)}. Default: {USUAL_MODEL}.",
    )
    for name, what in _OF_GPT.items():
        meaning = f"The model is a GPT with {what}. Give --layers, --hidden and --heads together."
        model.add_argument(f"--{name}", type=int, metavar="N", help=meaning)
    model.add_argument(
        "--sequence",
        type=int,
        metavar="N",
        help="A sequence has this many tokens. Default: the model's longest, up to 8,192.",
    )
    parser.add_parameters(TRAINER, params.declared(TRAINER), "the step and its layout")


def refuse_overridden(options: Options) -> None:
    """A framework brings its own host's time and NCCL, whatever the machine has."""
    options.refuse("a job other than training, which has --framework-time", "call_time")
    options.refuse("a job other than training, which has a process for each GPU", "host_thread")
    if (
        options.hardware
        and options.hardware.settings.get("nccl", {}).get("library", LIBRARY) != LIBRARY
    ):
        options.refuse(f"a job other than training, which runs {LIBRARY}", "library")


def model_from(options: argparse.Namespace) -> Transformer:
    sizes = {name: getattr(options, name) for name in _OF_GPT if getattr(options, name) is not None}
    if sizes and options.model:
        raise InputError(f"--model and --{next(iter(sizes))} both give the model; use one of them")
    if sizes and len(sizes) < len(_OF_GPT):
        missing = " and ".join(f"--{name}" for name in _OF_GPT if name not in sizes)
        raise InputError(f"a GPT also needs {missing}")
    model = gpt(**sizes) if sizes else model_named(options.model or USUAL_MODEL)
    return model if options.sequence is None else replace(model, sequence=options.sequence)


def params_from(options: argparse.Namespace) -> dict[str, Any]:
    """Returns those ``params`` of ``LlmTraining`` that the options set."""
    return {
        name: value
        for name in params.declared(TRAINER)
        if (value := getattr(options, name)) is not None
    }
