"""An application on another site than the portal, which signs customers in as the guide says."""

from html import escape
from urllib.parse import parse_qsl, urlsplit

from harness import Answer


class Host:
    """/in?as=TENANT signs in, /out signs out.  /settings frames the portal, and /open leads to it in the tab."""

    def __init__(self, db, portal, site):
        self.db, self.portal, self.tenant, self.frame_attributes = db, portal, None, lambda: ""
        self.url = lambda path: site.url(path, host="localhost")
        db.sql("SELECT vector_portal_configure(frame_origins => %s, help_url => %s)", [self.url("/")],
               self.url("/open"))
        site.script("*", self.answer)

    def link(self, page=None):
        token = self.db.value("SELECT vector_portal_token(%s)", self.tenant) if self.tenant else ""
        return f"{self.portal}/#token={token}" + (f"&page={page}" if page else "")

    def answer(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/out" or "as" in query:
            self.tenant = query.get("as")
        body = '<a href="/out">Sign out</a> <a href="/in?as=globex">Sign in as globex</a>'
        if url.path == "/settings":
            body += f'<iframe {self.frame_attributes()} width="1000" height="700" src="{self.link()}"></iframe>'
        elif url.path == "/open" and self.tenant:
            page = f"/endpoints/{query['endpoint']}" if "endpoint" in query else None
            return Answer(303, headers={"Location": self.link(page)})
        elif url.path == "/open":
            body = f'<a href="/open?{escape(url.query)}&amp;as=acme">Sign in as acme</a>'
        return Answer(200, body, {"Content-Type": "text/html", "Cache-Control": "no-store"})
