from retrieval.text.capture import spoken
from retrieval.text.secrets import masked


def test_only_speech_is_kept():
    assert spoken("<system-reminder>No todos.</system-reminder> Rename it", "user") == "Rename it"
    assert spoken("<think>Or drop it.</think>Renamed it.", "assistant") == "Renamed it."


def test_an_assigned_password_is_masked():
    assert masked("DB_PASSWORD=" + "swordfish") == "DB_PASSWORD=[secret]"
