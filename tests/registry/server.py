"""A small schema registry, written from the documentation of Confluent's REST API."""

import json
import re
import urllib.request
import uuid
from urllib.parse import quote, unquote

from tests.formats.producers import to_json


class SmallRegistry:
    """Give `answer` to `serving`. While `fault` is set, it gives the reply instead."""

    def __init__(self):
        self.listings, self.subjects, self.asked = {}, {}, []
        self.authorization = self.fault = None

    def answer(self, path, headers, body):
        self.asked.append(path)
        if fault := self.fault:
            return fault()
        if self.authorization and headers["Authorization"] != self.authorization:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions", path):
            listing, number = json.loads(body), max(self.listings, default=0) + 1
            if listing["schemaType"] == "AVRO":
                del listing["schemaType"]  # A registry leaves out the default.
            self.listings[number] = listing
            self.subjects.setdefault(unquote(found[1]), []).append(number)
            return 200, {"id": number}
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if listing := self.listings.get(int(found[1])):
                return 200, listing
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions/(\d+)(\?deleted=true)?", path):
            if numbers := self.subjects.get(unquote(found[1]), [])[int(found[2]) - 1 :]:
                return 200, self.listings[numbers[0]] | {"id": numbers[0]}
            return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


def register(url, schema, kind="AVRO", subject=None, references=None):
    """Returns the schema's id. `references` maps each name to a subject, at its first version."""
    listing = {"schema": json.dumps(schema), "schemaType": kind}
    if references:
        listing["references"] = [
            {"name": name, "subject": each, "version": 1} for name, each in references.items()
        ]
    path = f"/subjects/{quote(subject or uuid.uuid4().hex, safe='')}/versions"
    headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
    with urllib.request.urlopen(urllib.request.Request(url + path, to_json(listing), headers)) as r:
        return json.load(r)["id"]
