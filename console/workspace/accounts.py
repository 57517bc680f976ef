"""Signing in and out, changing one's own password, and the pages that sign-in links lead to.

Mail scanners follow links, so a GET of a link only shows its form, and the POST does the work.
"""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, UsernameField
from django.contrib.auth.views import LoginView
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from console.web.forms import password_field, refusals_on
from console.web.requests import Request, browser_zone
from loops.sales.brain.models import Ranking
from rulings.people import accounts, links
from rulings.people.access import log
from rulings.people.links import Purpose
from rulings.people.models import Role, User
from rulings.workspace import preferences


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That username and password do not match. Try again, or ask an owner for a reset link.",
    }

    def clean_username(self) -> str:
        """Return one spelling for each name, so that changing its case earns no more guesses."""
        typed = self.cleaned_data["username"]
        user = accounts.find_user(typed)
        return user.username if user else typed.casefold()


class NewPasswordForm(forms.Form):
    password = password_field("New password", "new-password", "At least 10 characters, and not a common one.")
    again = password_field("New password again", "new-password")

    def clean_again(self) -> str:
        again = self.cleaned_data["again"]
        if again != self.cleaned_data.get("password", again):
            raise forms.ValidationError("The two passwords differ. Type the same one twice.")
        return again


class ChangePasswordForm(NewPasswordForm):
    current = password_field("Current password", "current-password")
    field_order = ["current"]


class SetupForm(NewPasswordForm):
    username = UsernameField(max_length=150, widget=forms.TextInput({"autofocus": True}))
    email = forms.EmailField(required=False, help_text="Briefings and alerts can go to it.")
    field_order = ["username", "email"]


class SignIn(LoginView):
    form_class = SignInForm
    template_name = "workspace/accounts/sign_in.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(set_up=accounts.owners_who_can_sign_in().exists(), **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        log(form.get_user(), "signed in")
        return super().form_valid(form)


@require_POST
def sign_out(request: Request) -> HttpResponse:
    log(request.user, "signed out")
    auth.logout(request)
    return redirect("sign-in")


@sensitive_post_parameters()
def account(request: Request) -> HttpResponse:
    form = ChangePasswordForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form):
            accounts.change_password(request.user, form.cleaned_data["current"], form.cleaned_data["password"])
            auth.update_session_auth_hash(request, request.user)
            messages.success(request, "Your password is changed, and your other browsers are signed out.")
            return redirect("account")
    return render(request, "workspace/accounts/account.html", {"form": form})


@login_not_required
@never_cache
def setup(request: HttpRequest, token: str) -> HttpResponse:
    if not links.find(Purpose.SETUP, token):
        return _link_expired(request, Purpose.SETUP)
    form = SetupForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form):
            typed = form.cleaned_data
            owner = links.set_up(token, typed["username"], typed["email"], typed["password"])
            if zone := browser_zone(request):
                preferences.suggest_time_zone(owner, zone.key)
            return _sign_in(request, owner)
    return render(request, "workspace/accounts/setup.html", {"form": form})


@login_not_required
@never_cache
def choose_password(request: HttpRequest, purpose: str, token: str) -> HttpResponse:
    if not (link := links.find(purpose, token)):
        return _link_expired(request, purpose)
    form = NewPasswordForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form):
            return _sign_in(request, links.choose_password(purpose, token, form.cleaned_data["password"]))
    return render(request, "workspace/accounts/choose_password.html", {"form": form, "link": link})


@login_not_required
@never_cache
def demo(request: HttpRequest, token: str) -> HttpResponse:
    link = links.find(Purpose.DEMO, token) if settings.LOOPCOURT_DEMO else None
    if not (link and link.user):
        raise Http404
    if request.method == "POST":
        return _sign_in(request, link.user)
    return render(request, "workspace/accounts/demo.html")


def _sign_in(request: HttpRequest, user: User) -> HttpResponse:
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    log(user, "signed in")
    # Today is about runs, and a teammate has come to write notes.
    return redirect("leads" if user.role == Role.TEAMMATE and Ranking.objects.exists() else settings.LOGIN_REDIRECT_URL)


def _link_expired(request: HttpRequest, purpose: str) -> HttpResponse:
    return render(request, "workspace/accounts/spent_link.html", {"purpose": purpose}, status=410)
