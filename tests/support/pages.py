"""The keys of a server that web pages call, and tokens for it."""

import jwt

SECRET = "made-up-for-tests-" * 4
FAR_FUTURE = 2**33
KEYS = {
    "NOWNEXT_API_KEY": "caller",
    "NOWNEXT_ADMIN_KEY": "admin",
    "NOWNEXT_PUBLIC_KEY": "public",
    "NOWNEXT_USER_SECRET": SECRET,
}


def token_for(user_id, exp=FAR_FUTURE):
    return jwt.encode({"sub": user_id, "exp": exp}, SECRET)
