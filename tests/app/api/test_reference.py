from app.api.routes import reference


def test_the_reference_page_and_its_files_need_no_key(client):
    del client.headers["Authorization"]
    types = [
        client.get(path).raise_for_status().headers["content-type"] for path in reference.PATHS
    ]
    assert [each.split(";")[0] for each in types] == [
        "text/html",
        "text/javascript",
        "text/css",
        "text/javascript",
    ]
