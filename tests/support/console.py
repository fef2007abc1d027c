"""Using the console in headless Chromium."""

from support.processes import eventually


def click(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def show(page, user):
    page.get_by_label("User", exact=True).fill(user)
    page.get_by_label("User", exact=True).press("Enter")


def card(page, heading):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=heading, exact=True))


def list_of(page, model):
    return card(page, model).locator("li .name")


def agree(page):
    """Say yes to the page's questions, and return the list of them."""
    questions = []
    page.on("dialog", lambda dialog: questions.append(dialog.message) or dialog.accept())
    return questions


class Held:
    """Holds back the requests of one method and path, until the test lets each go on."""

    def __init__(self, page, method, path):
        self.page = page
        self.routes = []
        page.route(
            f"**/{path}", lambda route: self._take(route) if route.request.method == method else route.fallback()
        )
        self._take = self.routes.append

    def next(self):
        eventually(lambda: self.page.wait_for_timeout(20) or self.routes)
        return self.routes.pop(0)

    def release(self):
        self._take = lambda route: route.continue_()
        while self.routes:
            self._take(self.routes.pop())

    def lose_reply(self):
        """Let the next request reach the server, and lose its reply."""
        route = self.next()
        assert route.fetch().ok
        route.abort()
