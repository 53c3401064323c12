"""The page's markup. A bundle holds only Python, so it lies in a string."""

from script import SCRIPT
from style import STYLE

PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Chat</title>
<link rel="icon" href="data:,">
<style>{STYLE}</style>

<form id="door">
  <h1>Chat</h1>
  <p>Private rooms, for the people you invite.</p>
  <label>Name <input name="user" required autocomplete="username" autocapitalize="none"></label>
  <label>Password <input name="password" type="password" required></label>
  <button value="/sessions">Sign in</button>
  <button value="/users" class="quiet">Sign up</button>
</form>

<div id="chat" hidden>
  <nav>
    <header>
      <h1>Chat</h1><span id="me"></span><button id="out" class="quiet">Sign out</button>
    </header>
    <input id="search" type="search" placeholder="Search your rooms" aria-label="Search your rooms">
    <div id="rooms"></div>
    <div id="hits" hidden></div>
    <form id="create">
      <input name="room" placeholder="New room" aria-label="New room" required autocomplete="off">
      <button>Create</button>
    </form>
  </nav>
  <p id="nowhere">Pick a room, or create one.</p>
  <main id="room" hidden>
    <header>
      <button id="back" class="quiet" aria-label="Back to the rooms">&larr;</button>
      <div><h2 id="title"></h2><div id="members"></div></div>
      <button id="invite" class="quiet">Invite</button>
      <button id="leave" class="quiet">Leave</button>
    </header>
    <div id="scroll">
      <div id="messages" role="log"></div>
      <button id="earlier" class="quiet" hidden>Show earlier messages</button>
    </div>
    <form id="say">
      <button id="attach" type="button" class="quiet" aria-label="Attach a file">+</button>
      <input id="file" type="file" hidden>
      <input name="text" placeholder="Message" aria-label="Message" required autocomplete="off">
      <button>Send</button>
    </form>
  </main>
</div>

<p id="problem" role="alert" hidden></p>
<script type="module">{SCRIPT}</script>
"""
