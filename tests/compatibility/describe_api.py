"""Prints the `fleetburn.api` that it imports, as JSON."""

import dataclasses
import inspect
import json

from fleetburn import api


def parameters(function):
    described = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        default = "required" if each.default is each.empty else repr(each.default)
        kind = "keyword only" if each.kind is each.KEYWORD_ONLY else f"{each.kind.name} {position}"
        described[each.name] = f"{kind.lower()}, {default}"
    return described


def describe(thing):
    if dataclasses.is_dataclass(thing):
        properties = inspect.getmembers(thing, lambda member: isinstance(member, property))
        return {
            "name": thing.__name__,
            "frozen": thing.__dataclass_params__.frozen,
            "fields": parameters(thing),
            "properties": {name: True for name, _ in properties if not name.startswith("_")},
        }
    if inspect.isclass(thing):
        bases = [base.__name__ for base in thing.__mro__]
        return {"name": thing.__name__, "kind of": dict.fromkeys(bases, True)}
    described = parameters(thing)
    # A new parameter that has no default would break every call.
    required = " ".join(name for name, how in described.items() if how.endswith("required"))
    return {"parameters": described, "required": required}


print(json.dumps({name: describe(getattr(api, name)) for name in api.__all__}))
