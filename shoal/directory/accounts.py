"""Accounts, with their keys and passkeys."""

from shoal.directory.tables import Account, Key, Passkey, accounts, app, keys, retired_keys
from shoal.sdk import AppError, Context

MAX_KEYS = 100
MAX_PASSKEYS = 20


@app.transition
def create_account(ctx: Context, name: str, key_hash: str) -> None:
    if name in accounts:
        raise AppError("EXISTS", f"the account {name} exists")
    accounts[name] = Account(ctx.now.timestamp())
    keys[key_hash] = Key(name, ctx.now.timestamp())


@app.transition
def offer_first_key(ctx: Context, name: str, key_hash: str) -> bool:
    """Give the cluster's first account the key for its credentials, unless that was revoked."""
    if key_hash in retired_keys:
        return False
    accounts.setdefault(name, Account(ctx.now.timestamp()))
    keys.setdefault(key_hash, Key(name, ctx.now.timestamp(), derived=True))
    return True


@app.transition
def add_key(ctx: Context, key_hash: str) -> str:
    assert ctx.caller
    if len(_own_keys(ctx)) >= MAX_KEYS:
        raise AppError("TOO_LARGE", f"an account may have {MAX_KEYS} keys: revoke one first")
    keys[key_hash] = Key(ctx.caller, ctx.now.timestamp())
    return _key_id(key_hash)


@app.observation
def list_keys(ctx: Context) -> list[tuple[str, float]]:
    """Each key's id, and when it was made."""
    made = [(id, keys[hash].created) for id, hash in _own_keys(ctx).items()]
    return sorted(made, key=lambda pair: pair[1])


@app.transition
def revoke_key(ctx: Context, id: str) -> None:
    own = _own_keys(ctx)
    if id not in own:
        raise AppError("NOT_FOUND", "this account has no such key")
    if len(own) == 1:
        raise AppError("CONFLICT", "this is the account's only key: make another one first")
    if keys.pop(own[id]).derived:
        retired_keys[own[id]] = True


@app.observation
def own_account(ctx: Context) -> Account:
    assert ctx.caller
    return accounts[ctx.caller]


@app.transition
def set_passkeys(ctx: Context, passkeys: list[Passkey], version: int) -> None:
    """Challenges name the version that they are for, so each is good for one change."""
    account = own_account(ctx)
    if version != account.passkeys_version:
        raise AppError("CONFLICT", "the account's passkeys have just changed: begin again")
    if len(passkeys) > MAX_PASSKEYS:
        raise AppError("TOO_LARGE", f"an account may have {MAX_PASSKEYS} passkeys")
    account.passkeys, account.passkeys_version = passkeys, version + 1


def _own_keys(ctx: Context) -> dict[str, str]:
    """Their hashes, by id."""
    return {_key_id(hash): hash for hash, _ in keys.find(account=ctx.caller)}


def _key_id(key_hash: str) -> str:
    return key_hash[:12]
