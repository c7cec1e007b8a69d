from datetime import datetime
from types import SimpleNamespace

from recognition import read_visit_log
from tests.app.window.driver import EILEEN, GRACE, ScriptedSource


def list_visit_buttons(driver):
    return [button for button in driver.video_pane.visit_bar.buttons if button.isVisible()]


def wait_for_visits(driver, *expected):
    driver.wait_until(
        lambda: [button.text() for button in list_visit_buttons(driver)] == list(expected)
    )


def test_visitor_returns_with_the_same_number_and_is_named_with_one_click(
    launch_window, enrolled_recognizer, monkeypatch
):
    # The scripted clock outruns the real one, whose ticks would reorder the logged arrivals.
    start_time = datetime.now()
    monkeypatch.setattr(
        "recognition.sources.base.datetime", SimpleNamespace(now=lambda: start_time)
    )
    source = ScriptedSource([GRACE])
    driver = launch_window(source)
    driver.trigger_action("Log visits")
    wait_for_visits(driver, "Visitor 1 is here")
    assert driver.video_pane.video.captions == ["Visitor 1"]
    assert driver.controller.sidebar.identity_card.text == "Visitor 1"
    source.people = [EILEEN]
    wait_for_visits(driver, "Visitor 1 left", "Ada is here")
    first_faces = driver.run_job(lambda session: session.recognizer.list_visitor_faces(1))
    source.people = [("grace", 400, 1.3, -12)]
    wait_for_visits(driver, "Visitor 1 is here", "Ada left")

    driver.click(list_visit_buttons(driver)[0])
    driver.submit_name("Visitor 1", "Bo & Co")
    wait_for_visits(driver, "Ada left", "Bo && Co is here")
    driver.wait_for_captions("Bo & Co")
    samples = enrolled_recognizer.store.get_person("Bo & Co").face_samples
    crops = [enrolled_recognizer.sample_crop(sample.id).image.tobytes() for sample in samples]
    assert any(face.crop.image.tobytes() in crops for face in first_faces)
    assert len(samples) > 1
    names = [visit.name for visit in read_visit_log(enrolled_recognizer.store)]
    assert names == [None, "Ada", "Bo & Co"]

    driver.click(list_visit_buttons(driver)[0])
    dialog = driver.controller.people.dialog
    driver.wait_until(dialog.week_chart.isVisible)
    assert dialog.heading.text() == "Ada"
    assert f"{datetime.now():%a %d %b %Y}" in dialog.last_visit.text()
    assert dialog.week_chart.accessibleDescription().startswith(f"{datetime.now():%A}: 1 visit, ")
    enrolled_recognizer.delete("Ada")
    wait_for_visits(driver, "Bo && Co is here")
