"""Labels that are taken and refused, by the extension and by the outbox."""

MANY = {f"l{n}": [f"{n}-{v}".ljust(128, "x") for v in range(10)] for n in range(10)}

# What a message may be given, and what is stored.
ACCEPTED = [
    ({"project": "7", "version": ["a", "b"]}, {"project": "7", "version": ["a", "b"]}),
    ({" project ": " 7\n"}, {"project": "7"}),
    ({"project": 7, "live": True, "of": [1, 2.5]}, {"project": "7", "live": "true", "of": ["1", "2.5"]}),
    ({"project": None, "a": [], "b": " ", "c": [None, "x"]}, {"c": ["x"]}),
    ({"project": None}, None),
    ({}, None),
    (MANY, MANY),
]
REFUSED = [
    (["a"], "22023"), ("a", "22023"), (None, "22023"), ({"a": {"b": "c"}}, "22023"), ({"a": [["b"]]}, "22023"),
    ({"": "a"}, "22023"), ({"a b": "c"}, "22023"), ({"a" * 65: "c"}, "22023"), ({"a": "1", "a ": "2"}, "22023"),
    ({"a": "x" * 129}, "54000"), ({"a": "\u00e9" * 65}, "54000"), ({f"l{n}": "a" for n in range(11)}, "54000"),
    ({"a": list(range(60)), "b": list(range(41))}, "54000"),
]
