"""Greet people by name, and ask newcomers for theirs. Usage: python greeter.py [VIDEO]"""

import sys

from recognition import EventKind, MinutefaceError, Recognizer


def ask_and_enroll(recognizer: Recognizer, visitor: int) -> None:
    """Ask the unknown person number `visitor` for a name. Without one, nothing is stored."""
    if name := input("Hello! What is your name? ").strip():
        try:
            if recognizer.enroll_visitor(visitor, name).doubtful:
                recognizer.undo()  # the name is taken, by someone who looks different
                print(f"I know another {name}, so I stored nothing.")
            else:
                print(f"Nice to meet you, {name}.")
        except MinutefaceError as error:
            print(f"I could not store your face. {error}")


def main(source: str | int) -> None:
    asked_visitors = set()
    with Recognizer() as recognizer:
        for result in recognizer.watch(source):
            for event in result.events:
                if event.kind == EventKind.DEPARTURE:
                    print(f"Goodbye, {event.caption}.")
                elif event.name:
                    print(f"Hello, {event.name}!")
                elif event.visitor in asked_visitors:
                    print(f"Welcome back, {event.caption}.")
                elif event.visitor:
                    asked_visitors.add(event.visitor)
                    ask_and_enroll(recognizer, event.visitor)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else 0)
