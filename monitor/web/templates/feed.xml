<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ id }}</id>
  <title>Incidents of {{ names|join(", ") }}</title>
  <updated>{{ updated|timestamp }}</updated>
  <author><name>nightly-monitor</name></author>
  <link rel="self" href="{{ links.file('incidents.atom') }}"/>
  <link href="{{ links.page('incidents') }}"/>
  {% for id, incident in entries %}
  <entry>
    <id>{{ id }}</id>
    <title>{{ ("Recovered: " if incident.episode.has_recovered else "Closed: ") if incident.closed_at else "Muted: " if incident.state == "muted" }}{{ incident.title }}</title>
    <published>{{ incident.opened_at|timestamp }}</published>
    <updated>{{ incident.updated_at|timestamp }}</updated>
    <link href="{{ links.incident(incident.id) }}"/>
    {% if incident.issue_url is web_address %}
    <link rel="related" href="{{ incident.issue_url }}"/>
    {% endif %}
    <category term="{{ incident.watch }}"/>
    <category term="{{ incident.check }}"/>
    <content type="text">{{ incident.watch }}, {{ incident.check }}: {{ incident.severity }} in {{ incident.cell_names|length|count("cell") }}.
{% for finding in incident.findings %}

{{ finding.summary }}
{% for line in finding.evidence %}
- {{ line }}
{% endfor %}
{% if finding.workaround %}
Workaround{{ " for " ~ finding.workaround_cell if finding.workaround_cell }}: {{ finding.workaround }}
{% endif %}
{% endfor %}
</content>
  </entry>
  {% endfor %}
</feed>
