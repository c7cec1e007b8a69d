from tests.recognition.inspection.conftest import inspected_recognizer, populated_inspector

__all__ = ["inspected_recognizer", "populated_inspector"]
