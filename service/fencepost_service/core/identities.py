"""Which identity a certificate has: by the rules of a shared file, or in fencepost's own form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import TENANT_ROLES, Identity, Role, check_label, is_label

DEFAULT_TENANT = "default"
_TENANT = "{tenant}"


@dataclass(frozen=True)
class Rule:
    pattern: re.Pattern[str]
    role: Role
    tenant: str
    """For a pattern that names none."""

    @classmethod
    def parse(cls, match: str, role: str, tenant: str | None) -> "Rule":
        match, role = match.strip(), role.strip().lower()
        if role not in tuple(Role):
            raise InvalidRequest(f"a role is one of {', '.join(Role)}, not {role!r}")
        if not match or re.search(r"[{}\s]", match.replace(_TENANT, "", 1)):
            raise InvalidRequest(
                f"{match!r} is not a URI or a DNS name with `*` and at most one `{_TENANT}` in it"
            )
        if role not in TENANT_ROLES:
            if _TENANT in match or tenant is not None:
                raise InvalidRequest(f"the {role} role has no tenant")
            return cls(compile_pattern(match), Role(role), "")
        if tenant is not None:
            if _TENANT in match:
                raise InvalidRequest(f"give `tenant`, or `{_TENANT}` in `match`, but not both")
            check_label("tenant", tenant)
        return cls(compile_pattern(match), Role(role), tenant or DEFAULT_TENANT)


@dataclass(frozen=True)
class Identities:
    cluster: str = ""
    rules: Sequence[Rule] = ()
    """With none, certificates must be in fencepost's own form."""
    revoked: frozenset[str] = frozenset()
    """The names that a shared file lists as such."""
    voter_names: frozenset[str] = frozenset()
    """Beside those that a rule gives the role: their hosts and our other names, in lower case."""

    def of(self, names: Sequence[str]) -> Identity | None:
        """From a certificate's URIs and DNS names."""
        if not self.rules:
            identity = own_form(names)
            return identity if identity and identity.cluster == self.cluster else None
        for rule in self.rules:
            matches = [found for name in names if (found := rule.pattern.fullmatch(name))]
            for found in matches:
                tenant = found.groupdict().get("tenant", rule.tenant)
                if rule.role not in TENANT_ROLES or is_label(tenant):
                    return Identity(self.cluster, rule.role, tenant, found[0])
            if matches:  # with no valid tenant. A later rule might give it more than this one would
                return None
        return None

    def may_be_voter(self, identity: Identity, name: str) -> bool:
        """Under rules, voters may share a certificate, so any voter's is good for any name."""
        return identity.role is Role.VOTER and (bool(self.rules) or identity.name == name)

    def check_revocable(self, name: str, admin: Identity) -> None:
        """Refuses a revocation that would only seem to work, or would shut out too much."""
        if name.lower() == admin.name.lower():
            raise InvalidRequest("an admin cannot revoke itself; issue another admin first")
        if not self.rules:
            check_label("name", name)
            return
        if is_pattern(name):
            raise InvalidRequest(
                "that is a pattern, and a revocation is for good; give a whole name, or list the"
                " pattern under `revoked` in the shared file"
            )
        roles = {identity.role for each in (name, name.lower()) if (identity := self.of([each]))}
        if Role.VOTER in roles or name.lower() in self.voter_names:
            raise InvalidRequest("that is the voters' name; change their rule or their CA instead")
        if not roles:
            raise InvalidRequest(
                "no rule under [[identities]] matches that name; give the whole URI or DNS name"
            )


def own_form(names: Sequence[str]) -> Identity | None:
    uris = [name for name in names if _is_uri(name)]
    return Identity.from_uri(uris[0]) if len(uris) == 1 else None


def is_pattern(name: str) -> bool:
    return "*" in name or _TENANT in name


def compile_pattern(match: str) -> re.Pattern[str]:
    """Slashes part a URI's segments, and dots a DNS name's. Neither kind can match the other."""
    segment = "[^/]*" if _is_uri(match) else "[^./:]*"
    tenant = f"(?P<tenant>{segment})" if match.count(_TENANT) == 1 else segment
    meanings = {"*": segment, _TENANT: tenant}
    parts = re.split(rf"(\*|{re.escape(_TENANT)})", match if _is_uri(match) else match.lower())
    return re.compile("".join(meanings.get(part, re.escape(part)) for part in parts))


def _is_uri(name: str) -> bool:
    return ":" in name
