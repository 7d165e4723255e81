"""A search service over a gallery, which `mvdzoo index` may update while it runs.

pip install flask
flask --app "search_service:create_app('shop.gallery')" run
curl -F photo=@phone.jpg "localhost:5000/search?top=3&label=shoes"
"""

from flask import Flask, abort, request

from mvdzoo import Gallery

MOST_RESULTS = 100


def create_app(path):
    app, gallery = Flask(__name__), Gallery.load(path)
    app.config["MAX_CONTENT_LENGTH"] = 30 << 20

    def answer(search, query):
        where = request.args.to_dict(flat=False)
        top = min(int(where.pop("top", [5])[0]), MOST_RESULTS)
        similarities, ids = search(query, top, where=where)
        pairs = zip(ids[0], similarities[0].tolist(), strict=True)
        return [{"id": name, "similarity": round(similarity, 4)} for name, similarity in pairs]

    @app.post("/search")
    def search():
        # As bytes: a string from a client would be taken for a path on this machine.
        return answer(gallery.search, request.files["photo"].read())

    @app.get("/similar/<path:name>")
    def similar(name):
        return answer(gallery.search_by_id, name) if name in gallery else abort(404)

    @app.errorhandler(ValueError)
    def refuse(error):
        return {"error": str(error)}, 400

    return app
