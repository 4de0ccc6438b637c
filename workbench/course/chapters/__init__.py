"""The course's exercises: a `.md` file has a chapter's text and solutions, and a `.py` file its checks."""
